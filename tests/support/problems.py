def assert_problem(response, status, code, *mentions):
    """The response is a short problem with this code, and its detail holds each of `mentions`."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    assert len(response.content) < 700
    for mention in mentions:
        assert mention in problem["detail"]
