"""check_docs.py TREE: prints each source path, function and link in the docs that leads nowhere."""
import os
import re
import sys
from pathlib import Path

FOLDERS = "base|broker|contrib|docs|oci|policy|protocol|rootfs-tools|runtime|scripts|sentry|tests|\\.ci"
SOURCE_PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.*-]*")
FUNCTION = re.compile(r"`(\w+)\(\)`\s+in\s+`([^`]+)`")
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults(page):
    for path in SOURCE_PATH.findall(page.read_text()):
        # A last name in capitals stands for any name.
        pattern = re.sub(r"/[A-Z]+$", "/*", path.rstrip("./"))
        if not any(Path().glob(pattern)):
            yield f"no path {path}"
    for name, path in FUNCTION.findall(prose(page)):
        if not Path(path).is_file() or not re.search(rf"(?m)^\w.*\b{name}\(", Path(path).read_text()):
            yield f"no function {name} in {path}"
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"no page {path}"
        elif anchor and anchor not in anchors(target):
            yield f"no heading {path}#{anchor}"


os.chdir(sys.argv[1])
for page in sorted([*Path().glob("*.md"), *Path().glob("docs/*.md")]):
    # The changelog may name what is gone.
    if page.name != "CHANGELOG.md":
        for fault in faults(page):
            print(f"{page}: {fault}")
