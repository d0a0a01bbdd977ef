# SPDX-License-Identifier: GPL-2.0-only
# Reads one test's output, given its exit `status`, and prints "PASSED FAILED SKIPPED [WHY]".
# A test that dies, or stops short of its plan, has failed whatever it printed before.

/^1\.\.[0-9]+/ {
	has_plan = 1
	planned += substr($1, 4)
}

/^(1\.\.0|(not )?ok( .*)?) # SKIP/ {
	why = substr($0, index($0, "# SKIP") + 7)
	skipped += !/^1/
	next
}

/^ok( |$)/ { passed++ }
/^not ok( |$)/ { failed++ }

END {
	results = passed + failed + skipped
	if (failed)
		why = ""
	else if (status == 4 && has_plan && !planned && !results)
		skipped = 1
	else if (status && !(status == 4 && skipped && !passed))
		fault = "exit status " status
	else if (!results)
		fault = "no result"
	else if (results != planned)
		fault = results " results, " planned + 0 " planned"
	print passed + 0, failed + (fault != ""), skipped + 0, fault ? fault : why
}
