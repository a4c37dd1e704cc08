"""The conjugate algebra of the latent classes' smooth columns, against SciPy."""

import numpy as np
from scipy import stats

from bayesacq.features.latent_classes.smooth import SmoothColumns, sum_rows


def test_the_evidence_of_a_column_is_a_multivariate_t():
    rng, count = np.random.default_rng(0), 12
    x, factor = rng.normal(size=(2, count))
    centre, loading, variance = 0.3, 0.5, 0.8
    columns = SmoothColumns(
        np.array([0]), {}, np.array([[0], [loading]]), np.array([variance]), np.array([0])
    )
    sums = sum_rows(columns.read(x[:, None]), np.ones((count, 1, 1)), factor[None, :, None])
    for kappa, nu, residual in [(0.5, 3, 1), (20, 8, 0.4)]:
        within = np.reshape([kappa, nu, residual], (3, 1, 1)).astype(float)
        found = columns._log_evidence(within, np.full((1, 1, 1), centre), sums).item()
        shape = residual * variance * (np.eye(count) + 1 / kappa + np.outer(factor, factor) / nu)
        expected = stats.multivariate_t(centre + loading * factor, shape, nu).logpdf(x)
        np.testing.assert_allclose(found - count / 2 * np.log(2 * np.pi), expected, rtol=1e-5)
