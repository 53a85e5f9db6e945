# shellcheck shell=bash
tar -C /usr/lib/python3.11 -czf packed.tar.gz asyncio email sitecustomize.py
mkdir unpacked
tar -C unpacked -xpf packed.tar.gz
tar -C unpacked --compare -f packed.tar.gz
tar -C unpacked --sort=name -cf - asyncio email sitecustomize.py | sha256sum
