"""rename.py SHARED OUTSIDE: moves a folder out of SHARED and back, and swaps another with a symlink."""
import os
import sys
import time

os.chdir(sys.argv[1])
MOVES = [("a/b", f"{sys.argv[2]}/b"), ("a", "aside"), ("link", "a")]
end = time.monotonic() + 60
while not os.path.exists("done") and time.monotonic() < end:
    for old, new in MOVES:
        os.rename(old, new)
    for old, new in reversed(MOVES):
        os.rename(new, old)
