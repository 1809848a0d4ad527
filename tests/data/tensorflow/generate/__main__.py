"""Rewrites the models in the folder above, with TensorFlow's own outputs.

pip install tensorflow-cpu tf-keras
python tests/data/tensorflow/generate [NAME...]
"""

import sys

import control_flow  # noqa: F401
import features  # noqa: F401
import networks  # noqa: F401
import operations  # noqa: F401
import saved_models  # noqa: F401
import text_inputs  # noqa: F401
from recording import RECIPES

for name in sys.argv[1:] or RECIPES:
    RECIPES[name]()
