"""plot.py STEPS...: draws the staged profiles, as SVG."""

import io
import subprocess
import sys

import numpy as np

COLOURS = ["#0072b2", "#d55e00", "#009e73"]

profiles = {
    steps: np.load(
        io.BytesIO(subprocess.check_output(["offpath", "stage", "get", f"profile-{steps}"]))
    )
    for steps in sys.argv[1:]
}
top = max(profile.max() for profile in profiles.values())
print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 360" font-family="sans-serif">')
print('<rect width="640" height="360" fill="white"/>')
print('<path d="M60 30V310H520" fill="none" stroke="black"/>')
print(f'<text x="10" y="45">{top:.2f}</text><text x="40" y="315">0</text>')
print('<text x="290" y="340" text-anchor="middle">mean temperature of each plane</text>')
for row, (steps, profile) in enumerate(profiles.items()):
    colour = COLOURS[row % len(COLOURS)]
    places = zip(np.linspace(60, 520, len(profile)), 310 - 270 * profile / top, strict=True)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    print(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
    print(f'<text x="535" y="{50 + 24 * row}" fill="{colour}">step {int(steps)}</text>')
print("</svg>")
