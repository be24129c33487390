from fec_lib.study.claims import Claim, Interval, beats, under
from fec_lib.study.report import verdicts

WIN, LOSS = beats(Interval(3, 2, 4), "points"), beats(Interval(-3, -4, -2), "points")


def run(name, *claims, synthetic=False):
    page = {"dataset": name, "claims": {claim.statement: verdicts.claim_record(claim, synthetic) for claim in claims}}
    return {"name": name, "synthetic": synthetic, "pages": [page]}


def test_a_claim_counts_once_and_our_own_hypotheses_do_not_count():
    claims = Claim("Shapes", "", [LOSS], "Section 2", headline=True), Claim("Ours", "", [WIN])
    runs = [run(name, *claims) for name in "abc"] + [
        run("demo", Claim("Shapes", "", [WIN], "Section 2"), synthetic=True)
    ]
    assert verdicts.verdict_sentence(runs) == "Of the paper's one claim that was tested on a, b and c, 1 fails."
    assert verdicts.verdict_rows(runs)[1:] == [["Shapes", "Section 2", "fails"]]
    assert verdicts.verdict_rows(runs, ours=True)[1:] == [["Ours", "holds"]]
    assert "-3.00 (-4.00 to -2.00)" in verdicts.key_figure(runs)


def test_a_verdict_depends_unless_all_readings_and_data_sets_agree():
    split = Claim("Rounds", "", under("barest", LOSS) + under("paper", WIN), "Section 3")
    united = Claim("Rounds", "", under("barest", WIN) + under("paper", WIN), "Section 3")
    assert verdicts.verdict_rows([run("a", united), run("b", united)])[1][2] == "holds"
    _, _, verdict, on_what = verdicts.verdict_rows([run("a", united), run("b", split)])[1]
    assert (verdict, on_what) == ("depends", "Holds under barest on a; under paper. Fails under barest on b.")
