"""Trains the weights that ship with msgbrowse from the labels in `training/labels`. Not part of the wheel."""
