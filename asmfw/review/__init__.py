"""Checking, correcting and labelling a cohort: a session, and the page that is its client."""
