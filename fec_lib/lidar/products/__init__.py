"""What an analyst hands over: elevation models, building footprints and trees, made from labelled points."""
