"""Keeps programs and pickles of earlier releases working, where names have changed since."""
