from asmfw.conformance import as_test

test_conformance = as_test("profile-lda")
