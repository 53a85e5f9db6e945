"""Updates a row of `db`, while a second process notes the longest time that a file call takes."""
import os
import select
import sqlite3
import time


def keep_calling(until: int) -> float:
    longest = 0.0
    while not select.select([until], [], [], 0.001)[0]:
        start = time.monotonic()
        with open("/tmp/heartbeat", "w") as file:
            file.write("beat")
        longest = max(longest, time.monotonic() - start)
    return longest


def main() -> None:
    stop_reader, stop_writer = os.pipe()
    result_reader, result_writer = os.pipe()
    if not os.fork():
        os.write(result_writer, str(keep_calling(stop_reader)).encode())
        os._exit(0)
    start = time.monotonic()
    with sqlite3.connect("db") as db:
        db.execute("update t set value = 2 where rowid = 7")
    took = time.monotonic() - start
    os.write(stop_writer, b".")
    longest = float(os.read(result_reader, 100))
    value, = db.execute("select value from t where rowid = 7").fetchone()
    # A copy that stalled the others would hold one call for about as long as the update takes.
    print(f"value {value}, other process answered throughout: {longest < max(took / 4, 0.05)}",
          f"(update {took:.2f} s, longest call {longest:.3f} s)")


main()
