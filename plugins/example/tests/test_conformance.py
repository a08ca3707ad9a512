from asmfw.conformance import as_test

test_appearance = as_test("profile-lda")
test_stage = as_test("probability-map")
test_topology = as_test("globe")
test_correspondence = as_test("rays")
test_transform = as_test("random-gamma")
test_quality = as_test("residual")
test_segmenter = as_test("grey-levels")
