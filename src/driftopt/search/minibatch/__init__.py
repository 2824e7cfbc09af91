"""`SGLD`: Langevin steps on minibatches, with points judged on the full data."""
