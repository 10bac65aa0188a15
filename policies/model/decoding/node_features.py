"""The features that a pod needs its node to declare, as the scheduler infers them from the pod's spec."""

from collections.abc import Collection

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


def drop_plain_mounts(spec: wire.PodSpec, *, but: Collection[str] = ()) -> None:
    """Leaves only the mounts with options, and those of these volumes. A token's differs in every pod."""
    for container in spec.init_containers + spec.containers:
        kept: tuple[wire.VolumeMount, ...] = ()
        for each in container.volume_mounts:  # This runs for every pod, and a generator doubles its cost.
            if each.name in but:
                kept += (each,)
            elif each.bind_mount_options:
                kept += (wire.VolumeMount(bind_mount_options=each.bind_mount_options),)
        container.volume_mounts = kept
