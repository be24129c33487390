"""Timing, the peers and the builder of `reports/example`. None of it is in the wheel."""
