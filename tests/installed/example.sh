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
        # Another program's map, in bytes, which also finds a slab that is no kidney.
        found = 255 * case.read_label().padded(4).smoothed(2.0).resampled(case.image.grid).array
        found[:2] = 255
        asmfw.write_volume(asmfw.Volume(found.astype("u1"), case.image.grid), f"map_{image}")
        print(case.id, image, label, *case.seed, sep=",", file=manifest)
PYTHON
head -n 9 cohort.csv >training.csv
seed=$(tail -n 1 cohort.csv | cut -d, -f4-)
quick="--set correspondence.landmarks=500 --set correspondence.iterations=10"

asmfw train training.csv --recipe organ-lda $quick --workers 2 -o lda.model
asmfw segment lda.model kidney_008.nii.gz --seed "$seed" -o mask.nii.gz
asmfw evaluate cohort.csv --recipe organ-lda --recipe spiegel-cssd $quick --folds 3 -o comparison

sed 's/,\(kidney_[0-9]*\.nii\)/,map_\1/' training.csv >maps.csv
asmfw train maps.csv --recipe from-map --workers 2 -o map.model
asmfw segment map.model map_kidney_008.nii.gz --seed "$seed" -o from-map.nii.gz

"$python" - <<'PYTHON'
import csv

import asmfw

found, truth = map(asmfw.io.read_label, ("mask.nii.gz", "kidney_008_label.nii.gz"))
assert asmfw.dice(found, truth) > 0.93, asmfw.dice(found, truth)
with open("comparison/summary.csv", encoding="utf-8-sig") as table:
    dice = {row["recipe"]: float(row["dice"]) for row in csv.DictReader(table)}
assert dice["organ-lda"] > max(0.93, dice["spiegel-cssd"] - 0.01), dice

from_map = asmfw.io.read_label("from-map.nii.gz")
assert asmfw.dice(from_map, truth) > 0.93, asmfw.dice(from_map, truth)
with open("cohort.csv") as manifest:
    seed = list(map(float, manifest.readlines()[-1].split(",")[3:]))
result = asmfw.Model.load("map.model").segment("map_kidney_008.nii.gz", seed=seed)
assert result.status == "ok", result.message
assert abs(result.measures["quality"] - asmfw.dice(from_map, truth)) < 0.05, result.measures
assert 70 < result.measures["pole_to_pole_mm"] < 140, result.measures
PYTHON

"$python" -m pip uninstall --quiet --yes asmfw-example
if asmfw segment lda.model kidney_008.nii.gz --seed "$seed" -o again.nii.gz 2>refusal; then
    echo "The model opened without its plugin." >&2
    exit 1
fi
grep 'Install the package asmfw-example' refusal
echo "The example works from the installed wheel."
