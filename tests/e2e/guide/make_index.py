"""make_index.py FOLDER: a package index that has a stand-in for the guide's one requirement."""
import pathlib
import sys
import zipfile

FILES = {
    "inflection.py": "def pluralize(word):\n    return word + 's'\n",
    "inflection-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: inflection\nVersion: 1.0\n",
    "inflection-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "inflection-1.0.dist-info/RECORD": "",
}

folder = pathlib.Path(sys.argv[1], "simple", "inflection")
folder.mkdir(parents=True)
with zipfile.ZipFile(folder / "inflection-1.0-py3-none-any.whl", "w") as wheel:
    for name, text in FILES.items():
        wheel.writestr(name, text)
