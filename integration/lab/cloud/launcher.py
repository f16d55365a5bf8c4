"""Runs moto for the lab: one request at a time, and corrected where it differs from AWS.

Usage: launcher.py HOST PORT
"""

import io
import json
import logging
import re
import sys
import threading

from moto.autoscaling import models as autoscaling
from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.models.subnets import Subnet
from moto.ec2.utils import EC2_PREFIX_TO_RESOURCE, get_prefix, parse_user_data
from moto.elbv2 import models as elbv2
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

REGION = "us-east-1"
VERSION_TAG = "aws:ec2launchtemplate:version"

ec2 = ec2_backends[DEFAULT_ACCOUNT_ID][REGION]
balancers = elbv2.elbv2_backends[DEFAULT_ACCOUNT_ID][REGION]
healthy = {}  # whether each instance that has booted passes its health checks


def corrects(cls):
    """Replaces the method of the same name, which it receives as its first argument."""

    def install(correction):
        original = getattr(cls, correction.__name__)
        setattr(cls, correction.__name__, lambda *args, **kwargs: correction(original, *args, **kwargs))

    return install


@corrects(TaggedEC2Resource)
def get_tags(_, resource):
    # moto matches a pattern against every tag in the account, for each resource.
    if not resource.id:
        return []
    kind = EC2_PREFIX_TO_RESOURCE.get(get_prefix(resource.id), "")
    return [
        {"resource_id": resource.id, "key": key, "value": value, "resource_type": kind}
        for key, value in resource.ec2_backend.tags.get(resource.id, {}).items()
    ]


@corrects(LaunchTemplate)
def create_version(original, template, data, description):
    # moto parses the user data of the first version only.
    if type(data.get("UserData")) is str:
        data["UserData"] = parse_user_data(data["UserData"])
    return original(template, data, description)


Subnet.private_dns_name_options_on_launch = {
    "HostnameType": "resource-name",
    "EnableResourceNameDnsARecord": True,
    "EnableResourceNameDnsAAAARecord": False,
}

template_of = autoscaling.FakeAutoScalingGroup.launch_template.fget

# moto names the template of a group with a mixed-instances policy outside that policy too.
autoscaling.FakeAutoScalingGroup.launch_template = property(
    lambda group: None if group.mixed_instances_policy else template_of(group)
)

# moto lists an instance with the template's default version, not the one that it was launched from.
autoscaling.InstanceState.launch_template = property(
    lambda state: template_of(state.auto_scaling_group)
    and {**template_of(state.auto_scaling_group), "Version": ec2.tags[state.instance_id][VERSION_TAG]}
)


def launch(group, count):
    """Launches instances that the group does not list yet. moto would tag them with the default version."""
    template, listed = group.ec2_launch_template, group.instance_states
    default = template.default_version_number
    template.default_version_number = template.get_version(group.launch_template_version).number
    group.instance_states = []
    try:
        moto_launch(group, count, group.get_propagated_tags())
        return group.instance_states
    finally:
        template.default_version_number, group.instance_states = default, listed


moto_launch = autoscaling.FakeAutoScalingGroup.replace_autoscaling_group_instances


def warm_instances(group):
    return group.__dict__.setdefault("warm_instances", [])


def fill_warm_pool(group):
    pool, warm = getattr(group, "warm_pool", None), warm_instances(group)
    if pool is None:
        return
    prepared = pool.max_group_prepared_capacity
    if prepared is None or prepared < 0:
        prepared = group.max_size
    missing = max(pool.min_size or 0, prepared - group.desired_capacity) - len(warm)
    for state in launch(group, missing) if missing > 0 else []:
        state.instance.stop()
        state.lifecycle_state = "Warmed:Stopped"
        warm.append(state)


@corrects(autoscaling.FakeAutoScalingGroup)
def replace_autoscaling_group_instances(_, group, count, _tags):
    warm = warm_instances(group)
    added, warm[:] = warm[:count], warm[count:]
    for state in added:
        state.instance.start()
        state.lifecycle_state = "InService"
    if count > len(added):
        added += launch(group, count - len(added))
    group.instance_states += added
    fill_warm_pool(group)


@corrects(autoscaling.FakeAutoScalingGroup)
def put_warm_pool(original, group, *args, **kwargs):
    original(group, *args, **kwargs)
    fill_warm_pool(group)


@corrects(AutoScalingResponse)
def describe_warm_pool(_, response):
    name = response._get_param("AutoScalingGroupName")
    group = response.autoscaling_backend.autoscaling_groups.get(name)
    if group is None:
        raise ValidationError(f"AutoScalingGroup name not found - {name}")
    return ActionResult({"WarmPoolConfiguration": group.warm_pool, "Instances": warm_instances(group)})


@corrects(autoscaling.AutoScalingBackend)
def notify_terminate_instances(original, backend, instance_ids):
    for group in backend.autoscaling_groups.values():
        warm_instances(group)[:] = [s for s in warm_instances(group) if s.instance_id not in instance_ids]
    original(backend, instance_ids)
    for group in backend.autoscaling_groups.values():
        fill_warm_pool(group)
        backend.update_attached_target_groups(group.name)


@corrects(autoscaling.AutoScalingBackend)
def update_attached_target_groups(_, backend, name):
    # moto would also bring back the targets that somebody deregistered.
    group = backend.autoscaling_groups[name]
    for arn in group.target_group_arns:
        targets = balancers.target_groups[arn]
        known = targets.targets.keys() | targets.deregistered_targets.keys()
        targets.register([{"Id": s.instance_id} for s in group.instance_states if s.instance_id not in known])


@corrects(autoscaling.AutoScalingBackend)
def detach_instances(original, backend, name, instance_ids, should_decrement):
    group = backend.autoscaling_groups[name]
    if len(instance_ids) > 20:
        raise ValidationError("The number of instance IDs may not be greater than 20")
    if strangers := set(instance_ids) - {s.instance_id for s in group.instance_states}:
        raise ValidationError(f"The instance {min(strangers)} is not part of Auto Scaling group {name}.")
    for arn in group.target_group_arns:
        balancers.target_groups[arn].deregister([{"Id": i} for i in instance_ids])
    return original(backend, name, instance_ids, should_decrement)


@corrects(elbv2.FakeTargetGroup)
def deregister(original, group, targets):
    original(group, [target for target in targets if target["Id"] in group.targets])


@corrects(elbv2.FakeTargetGroup)
def health_for(original, group, target, backend):
    health = original(group, target, backend)
    if target["Id"] in group.targets and not healthy.get(target["Id"]):
        failing = ("unhealthy", "Target.FailedHealthChecks") if target["Id"] in healthy else ("initial", "Elb.InitialHealthChecking")
        return elbv2.FakeHealthStatus(target["Id"], group.port, group.health_check_port, *failing)
    return health


def running_instances():
    return [
        {
            "ID": instance.id,
            "PrivateIP": instance.private_ip_address,
            "Zone": instance._placement.zone,
            "Type": instance.instance_type,
            "LaunchTime": instance.launch_time.isoformat() + "Z",
            "Tags": ec2.tags[instance.id],
            "TargetGroups": [g.name for g in balancers.target_groups.values() if instance.id in g.targets],
        }
        for instance in ec2.all_running_instances()
    ]


moto = DomainDispatcherApplication(create_backend_app)
turn = threading.Condition()  # moto is not thread-safe
generation = 1  # counts the requests that may have changed an instance
CHANGE = re.compile(rb"(^|&)Action=(?!Describe|Get|List)")


def answer_lab(request):
    """The lab's own view, which spares it from polling moto's slow DescribeInstances."""
    if request.path == "/_lab/health":
        healthy[request.args["id"]] = request.args["healthy"] == "true"
        return {}
    turn.wait_for(lambda: generation > int(request.args["after"]), timeout=30)
    return {"Generation": generation, "Instances": running_instances()}


def application(environ, start_response):
    global generation
    # Read before taking a turn, so that a frozen client holds up nobody else.
    request = Request(environ)
    body = request.get_data()
    environ["wsgi.input"] = io.BytesIO(body)
    with turn:
        if request.path.startswith("/_lab/"):
            response = Response(json.dumps(answer_lab(request)))
        else:
            response = Response.from_app(moto, environ, buffered=True)
            response.headers.remove("Date")  # the server adds the true one
            if request.method == "POST" and CHANGE.search(body):
                generation += 1
                turn.notify_all()
    return response(environ, start_response)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
make_server(sys.argv[1], int(sys.argv[2]), application, threaded=True).serve_forever()
