"""Make the pictures that the examples of networks.md save: python docs/make_network_pictures.py"""

import re
from contextlib import chdir
from pathlib import Path

if __name__ == "__main__":
    docs = Path(__file__).resolve().parent
    examples = re.findall(r"```python\n(.*?)```", (docs / "networks.md").read_text("utf-8"), re.S)
    with chdir(docs / "pictures"):
        exec("\n".join(examples), {})
