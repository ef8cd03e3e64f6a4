"""Which addresses a URL that a user gave may lead to: none on this machine or its network."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call these global. The last is Azure's host agent.
_ALSO_PRIVATE = [*map(ip_network, ("192.0.0.0/24", "2002::/16", "168.63.129.16/32"))]


class NotPublic(Exception):
    """The host has no public address, so no connection was tried."""


def public_addresses(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    if addresses := [address for *_, place in found if is_public(address := str(place[0]))]:
        return addresses
    raise NotPublic


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_IPV6:
            return False
    is_listed = any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not (address.is_multicast or is_listed)
