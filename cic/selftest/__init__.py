"""The checks behind `cic selftest`."""
