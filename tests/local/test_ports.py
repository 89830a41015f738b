from streamer.local.ports import free_ports, require_free


def test_a_port_is_not_given_out_again_before_its_server_has_started():
    ports = [port for _ in range(300) for port in free_ports(2)]

    assert len(set(ports)) == len(ports)
    for port in ports:
        require_free(port)
