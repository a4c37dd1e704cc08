"""All that keeps programs and pickles of release 0.1 working, where names have changed since."""
