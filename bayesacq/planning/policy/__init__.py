"""One case at a time: which test next, or stop and decide. The posterior is held still."""
