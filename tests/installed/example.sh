#!/bin/sh
# Installs plugins/example beside an installed asmfw wheel, and uses it as an outsider would.
# Usage: example.sh PYTHON, the interpreter of a virtual environment that may be changed.
set -eu

bin=$(cd "$(dirname "$1")" && pwd)
python=$bin/$(basename "$1")
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Away from the checkout, so that only installed code can be imported.
cp -R "$root/plugins/example" "$work/example"
cd "$work"
PATH=$bin:$PATH

"$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip >/dev/null
"$python" -m pip install --quiet --disable-pip-version-check ./example
rm -r example/src

asmfw plugins >listing
grep -E '^profile-lda +appearance +asmfw-example +0\.1\.0' listing
grep '^organ-lda  *As spiegel-cssd' listing
asmfw plugins profile-lda | grep '^ridge'
asmfw check profile-lda >checked || { cat checked; exit 1; }
grep '^ok  *profile-lda-2' checked
"$python" -m pytest --quiet example

"$python" - <<'PYTHON'
import asmfw
from asmfw_datasets.organs import kidney

with open("cohort.csv", "w") as manifest:
    print("id,image,label,seed_x,seed_y,seed_z", file=manifest)
    for case in (kidney(number, spacing=(2, 2, 3)) for number in range(9)):
        image, label = f"{case.id}.nii.gz", f"{case.id}_label.nii.gz"
        asmfw.write_volume(case.image, image)
        asmfw.write_mask(case.label, label)
        print(case.id, image, label, *case.seed, sep=",", file=manifest)
PYTHON
head -n 9 cohort.csv >training.csv
seed=$(tail -n 1 cohort.csv | cut -d, -f4-)
quick="--set correspondence.landmarks=500 --set correspondence.iterations=10"

asmfw train training.csv --recipe organ-lda $quick --workers 2 -o lda.model
asmfw segment lda.model kidney_008.nii.gz --seed "$seed" -o mask.nii.gz
asmfw evaluate cohort.csv --recipe organ-lda --recipe spiegel-cssd $quick --folds 3 -o comparison

"$python" - <<'PYTHON'
import csv

import asmfw

found, truth = map(asmfw.io.read_label, ("mask.nii.gz", "kidney_008_label.nii.gz"))
assert asmfw.dice(found, truth) > 0.93, asmfw.dice(found, truth)
with open("comparison/summary.csv", encoding="utf-8-sig") as table:
    dice = {row["recipe"]: float(row["dice"]) for row in csv.DictReader(table)}
assert dice["organ-lda"] > max(0.93, dice["spiegel-cssd"] - 0.01), dice
PYTHON

"$python" -m pip uninstall --quiet --yes asmfw-example
if asmfw segment lda.model kidney_008.nii.gz --seed "$seed" -o again.nii.gz 2>refusal; then
    echo "The model opened without its plugin." >&2
    exit 1
fi
grep 'Install the package asmfw-example' refusal
echo "The example works from the installed wheel."
