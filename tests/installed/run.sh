#!/bin/sh
# Uses asmfw as a newcomer would: installed outside the checkout, from a wheel and from git.
# Usage: run.sh SCRATCH, an empty folder.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
cd "$1"
python3 -m venv installed
python=$PWD/installed/bin/python
PATH=$PWD/installed/bin:$PATH

"$python" -m pip wheel --quiet --no-deps --wheel-dir wheel "$root"
"$python" -m pip install --quiet wheel/asmfw-*.whl
asmfw demo
test -s asmfw-demo/organ-mask.nii.gz
asmfw demo tube
test -s asmfw-demo/tube-picture.png
"$root/tests/installed/example.sh" "$python"
# Without PyTorch, the error says how to get it.
asmfw demo anatomy 2>&1 | grep -q 'asmfw\[torch\]'
"$python" -m pip install --quiet "$(sed -n 's/^TORCH ?= //p' "$root/Makefile")"
"$python" "$root/tests/installed/manual.py"

"$python" -m pip install --quiet --force-reinstall --no-deps "git+file://$root"
asmfw demo -o from-git
cmp asmfw-demo/organ-mask.nii.gz from-git/organ-mask.nii.gz

# The lowest versions that pyproject.toml allows must work too.
"$python" "$root/tests/installed/lowest.py" >lowest.txt
"$python" -m pip install --quiet --no-compile --requirement lowest.txt
NUMBA_CACHE_DIR=$PWD/numba asmfw demo -o lowest
test -s lowest/organ-mask.nii.gz
echo "The installed product works."
