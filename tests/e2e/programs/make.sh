# shellcheck shell=bash
for number in 1 2 3 4; do
    echo "int part$number = $number;" >"part$number.c"
done
cp /mnt/hello.c .
echo 'hello: hello.o part1.o part2.o part3.o part4.o' >Makefile

make -j2 | sort
./hello built
make -j2
touch -d @1000000000 part3.o
make -j2
