"""Any model of the label, together with one of the annotators who report it."""
