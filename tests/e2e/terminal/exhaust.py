import errno
import os

masters = []
try:
    while True:
        masters.append(os.open("/dev/ptmx", os.O_RDWR))
except OSError as error:
    print(len(masters), errno.errorcode[error.errno])
os.close(masters[7])
os.open("/dev/ptmx", os.O_RDWR)
print("reopened")
