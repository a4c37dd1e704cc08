"""From a fit and candidates to gains. Prices come in afterwards."""
