"""Writes more small files than the sentry's cache holds, changes and removes some, and checks all."""
import os
import random

rng = random.Random(1)
model = {}


def contents(seed, size):
    return random.Random(seed).randbytes(size)


for number in range(1500):
    model[number] = [(number, rng.randrange(1, 128 << 10))]
    with open(str(number), "wb") as file:
        file.write(contents(*model[number][0]))
for number in rng.sample(range(1500), 1000):
    if number % 3:
        os.unlink(str(number))
        del model[number]
    else:
        model[number].append((-number, rng.randrange(20000)))
        with open(str(number), "ab") as file:
            file.write(contents(*model[number][1]))
for number, parts in model.items():
    with open(str(number), "rb") as file:
        assert file.read() == b"".join(contents(*part) for part in parts), number
    os.unlink(str(number))
print("equal")
