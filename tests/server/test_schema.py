import subprocess
import sys


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(api, council, tmp_path):
    council.create_proposal("emergency", "Stop", "agent", {"halt": True}, {"violations": 3})
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", str(api.base_url.join("/openapi.json"))),
        *("--header", f"Authorization: Bearer {council.issue_token('reviewer-1')}"),
        *("--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"),
        *("--phases", "examples,coverage,fuzzing", "--max-examples", "20", "--seed", "0"),
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(council.proposals()) > 1
