"""Published accuracies on MIT Indoor 67, in per cent, for the FEC paper's Table 1."""

_PAPER = "Lin, Jia and Chan 2015"
_SURVEY = "Razavian et al. 2014, Table 2"

# The method, its published accuracy if we have a source for it, that source, and our name for the method.
MIT67: list[tuple[str, float | None, str, str]] = [
    ("ROI", 26.1, _SURVEY, ""),
    ("MM-scene", None, "", ""),
    ("DPM", 30.4, _SURVEY, ""),
    ("CENTRIST", None, "", ""),
    ("Object Bank", 37.6, _SURVEY, ""),
    ("RBoW", 37.9, _SURVEY, ""),
    ("Patches", None, "", ""),
    ("Hybrid-Parts", None, "", ""),
    ("LPR", None, "", ""),
    ("Exemplar SVM + BoP", 46.1, _SURVEY, "exemplar_svm"),
    ("IVC", 46.4, _SURVEY, ""),
    ("FEC + BoP", None, "", "paper"),
    ("FEC + BoP + LLC", 49.55, _PAPER, "paper+llc"),
    ("FEC + BoP + IFV", 53.81, _PAPER, "paper+ifv"),
    ("D-Parts", 51.4, _SURVEY, ""),
    ("IFV", 60.8, _SURVEY, "ifv"),
    ("Doersch et al.", 64.0, _SURVEY, ""),
    ("CNN features", 69.0, _SURVEY, ""),
    ("Our improved recipe", None, "", "improved"),
]
