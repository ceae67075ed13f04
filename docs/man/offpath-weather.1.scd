offpath-weather(1) "Offpath @version@" "Offpath"

# NAME

offpath-weather - follow warm and cold air, on hosts and devices at once

# SYNOPSIS

*offpath-weather* [_OPTION_]...++
*offpath-weather* *--help* | *--version*

# DESCRIPTION

A model of dry air in a plane 20 km wide and 10 km high. If *offpath-run*(1)
starts it with offload services, each rank's device takes a share of the
columns; under a plain launcher the hosts do all. It prints the relative changes
of mass and energy.

# OPTIONS

*--case* thermal|collision
	A warm bubble that rises, the default; or a warm and a cold one that meet.

*--size* _NXxNZ_
	Columns and rows, by default 400x200.

*--time* _SECONDS_
	Of the model's time, by default 400.

*--out* _FILE_
	A .png file for a picture of the potential temperature, or a .npy or .vti
	file for the four variables. May be repeated.

*--every* _SECONDS_
	Also write each file that often, as FILE-0000.png and so on.

*--share* _S_
	The device's, from 0 to 1 or as 40%. The default, auto, tunes it. It changes
	the speed, never the result.

# SEE ALSO

*offpath-run*(1), *offpath-cc*(1)

_weather.md_ in _@docs@_
