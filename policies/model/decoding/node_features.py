"""The features that a pod needs its node to declare, as the scheduler infers them from the pod's spec."""

from podspread.policies.model.decoding import wire


def features_needed_by(spec: wire.PodSpec) -> tuple[str, ...]:
    """The other features of Kubernetes 1.37 restrict changes to a running pod, not where it is scheduled."""
    needed = set()
    if spec.host_network and not spec.host_users:
        needed.add("UserNamespacesHostNetworkSupport")
    for container in (*spec.init_containers, *spec.containers):
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                needed.add("RestartAllContainersOnContainerExits")
        for mount in container.volume_mounts:
            if mount.bind_mount_options:
                needed.add("VolumeBindMountOptions")
    return tuple(sorted(needed))


def drop_plain_mounts(spec: wire.PodSpec) -> None:
    """Call this before storing a spec as JSON, where each mount without options would be an empty object."""
    for container in (*spec.init_containers, *spec.containers):
        container.volume_mounts = tuple(each for each in container.volume_mounts if each.bind_mount_options)
