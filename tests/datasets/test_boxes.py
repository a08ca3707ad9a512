import numpy as np
import pytest

from asmfw_datasets.boxes import box, boxes, bump_tip


@pytest.mark.parametrize("position", [-1.0, 0.3, 1.0])
def test_the_tip_is_the_top_of_the_label(position):
    label = box(position).label
    points = label.grid.to_world(np.argwhere(label.array))
    top = points[points[:, 2] == points[:, 2].max()].mean(axis=0)
    assert top == pytest.approx(bump_tip(position), abs=1.01)


def test_boxes_differ_in_name_but_not_in_volume():
    cases = boxes(5)
    volumes = [case.label.array.sum() for case in cases]
    assert len({case.id for case in cases}) == 5
    assert np.ptp(volumes) < 0.002 * np.mean(volumes)
