"""The tables of e2e/test_oracle.py: the models, what is asked, and where torchd may differ."""
