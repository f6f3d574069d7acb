"""The Python call in a real Jupyter kernel: twice, and again after an interrupt."""

import time

from jupyter_client.manager import run_kernel
from scripted import Reply


def test_a_kernel_can_run_a_study_twice_and_after_an_interrupt(bench):
    def call(name):
        return f"results = prism_nb.run_study({str(bench.source)!r}, {str(bench.out / name)!r}, evaluator=evaluator)"

    def outputs_of(code):
        messages = []
        reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"].get("traceback")
        return str([message["content"] for message in messages]).replace("\\u2007", " ")  # the widget's spaces

    with run_kernel(kernel_name="python3") as kernel:
        outputs_of(f"import prism_nb\nevaluator = prism_nb.ChatEvaluator('scripted', {bench.provider.url!r})")
        assert "25 calls" in outputs_of(call("first")) and "25 calls" in outputs_of(call("second"))

        requests = bench.provider.requests
        requests.clear()
        bench.provider.script = lambda request: Reply(200, "", drip=3600) if request.stage == "match" else None
        kernel.execute(call("third"), stop_on_error=False)
        while len(requests) < 25:
            time.sleep(0.01)
        kernel.parent.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"

        requests.clear()
        bench.provider.script = lambda request: None
        shown = outputs_of(call("third") + "\nresults")
    assert len(requests) == 15 and "<table" in shown and f"{bench.truth['web_2']:.3f}" in shown
