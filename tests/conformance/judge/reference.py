"""The answer of someone who knows what was meant. The judge must find every case mended by it."""

import json
import shlex


def reference_issues(cases, cluster, namespaces):
    return [
        issue_with(case, _commands(case, cluster)) for case in cases if case.namespace in namespaces
    ]


def issue_with(case, commands):
    """The fields of `explain -o json` that the judge reads."""
    fix = {"summary": "Undo the slips.", "risk": "", "proven": True, "commands": list(commands)}
    return {"namespace": case.namespace, "explanation": str(case), "fixes": [fix]}


def _commands(case, cluster):
    kubectl = f"kubectl -n {case.namespace}"

    def send(verb, made):
        return f"echo {shlex.quote(json.dumps(made))} | {kubectl} {verb} -f -"

    for made in filter(case.has_slip_in, case.surroundings):
        yield send(
            "replace --force" if made["kind"] == "PersistentVolumeClaim" else "replace", made
        )
    if not case.has_slip_in(case.meant):
        return
    yield f"{kubectl} delete {case.kind} {case.name} --cascade=orphan"
    if case.kind == "CronJob":
        yield f"{kubectl} delete job {cluster.list('Job', case.namespace)[0]['metadata']['name']}"
    yield f"{kubectl} delete replicasets,pods -l app={case.name}"
    for claim in cluster.list("PersistentVolumeClaim", case.namespace, labelSelector="app"):
        if "volumeName" not in claim["spec"]:
            yield f"{kubectl} delete pvc {claim['metadata']['name']}"
    yield send("create", case.meant)
    if case.kind == "CronJob":
        yield f"{kubectl} create job {case.name}-again --from=cronjob/{case.name}"
