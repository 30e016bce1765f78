"""The scripted model and the checks behind `cic selftest`."""
