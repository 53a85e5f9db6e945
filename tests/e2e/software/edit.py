from pathlib import Path

import pexpect

note = Path("note")
note.write_text("first\nsecond\n")
vim = pexpect.spawn("vim -u NONE note", timeout=30)
vim.expect("second")
vim.send("ddotyped\x1b:wq\r")
vim.expect(pexpect.EOF)
print(note.read_text(), end="")
raise SystemExit(vim.wait())
