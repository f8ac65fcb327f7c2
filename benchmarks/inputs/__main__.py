"""Usage: python -m benchmarks.inputs FOLDER GENERATOR [ARGUMENT ...]

This runs as a process of its own. A child's peak memory starts from its parent's, so the process
that measures must stay small.
"""

import os
import sys

from benchmarks.inputs import checkpoints, conversions, crowds, manifests

folder, generator, *arguments = sys.argv[1:]
os.makedirs(folder)
os.chdir(folder)
generators = vars(checkpoints) | vars(conversions) | vars(crowds) | vars(manifests)
generators[generator](*arguments)
