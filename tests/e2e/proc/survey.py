"""Asks psutil for everything that it knows of a child and of the system."""

import os
import subprocess
import time

import psutil

with open("held", "w") as held:
    child = subprocess.Popen(["sleep", "20"], env={"KEY": "value"}, stdout=held, executable="/usr/bin/sleep")
process = psutil.Process(child.pid)
while process.status() != psutil.STATUS_SLEEPING or not any("libc" in m.path for m in process.memory_maps()):
    time.sleep(0.01)
facts = process.as_dict()
print(facts["name"], facts["cmdline"], facts["environ"], facts["exe"], facts["cwd"], facts["username"])
print([file.path for file in facts["open_files"]], facts["ppid"] == os.getpid(), facts["num_threads"])
print(abs(facts["create_time"] - time.time()) < 20, facts["memory_full_info"].uss > 0,
      psutil.pids() == [1, child.pid])
print(psutil.cpu_count() >= psutil.cpu_count(logical=False) >= 1, psutil.virtual_memory().available > 0,
      psutil.swap_memory().total >= 0, psutil.cpu_stats().ctx_switches > 0,
      list(psutil.net_io_counters(pernic=True)),
      "/" in [disk.mountpoint for disk in psutil.disk_partitions()])
child.kill()
