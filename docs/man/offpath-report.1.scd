offpath-report(1) "Offpath @version@" "Offpath"

# NAME

offpath-report - render saved reports, show their scaling, or hold one to a baseline

# SYNOPSIS

*offpath report* [_OPTION_]... _REPORT.json_...

# DESCRIPTION

Shows a report that *offpath-run*(1) has saved; or, given several, how the
program scales.

# OPTIONS

*-o*, *--out* _FILE_
	Write to a .html, .csv or .txt file in place of standard output; for a single
	report also to .json or .talp.json. May be repeated.

*--scaling* strong|weak
	The kind of scaling. By default it is guessed from the useful time.

*--region* _NAME_
	Compare this region, not the whole run.

*--baseline* _FILE_
	Fail if an efficiency is lower than in that report.

*--tolerance* _POINTS_
	By how much it may be lower: 0.02 or 2%, which is the default.

*--metric* _KEY_
	Hold only this efficiency to the baseline. May be repeated.

# EXIT STATUS

1 for a file that cannot be read or written, 2 for a wrong option, and 3 for a
report that falls short of its baseline.

# SEE ALSO

*offpath-run*(1)

_saved-reports.md_ and _metrics.md_ in _@docs@_
