"""Articulated figures in three dimensions, for training footage, tests and the demo.

Lengths are metres: x to the right, y up and z away. Angles are degrees.
"""
