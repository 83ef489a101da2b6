"""Just enough of an RTSP server, on loopback, to send or take ffmpeg's H.264 over TCP."""

import http.client
import re
import socket
import socketserver
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
REPLIES = {
    "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}",
    "SETUP": "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nSession: 1\r\n\r\n",
}


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        method = ""
        while method != "PLAY" and (request := self.request.recv(4096).decode()):
            method, number = request.split()[0], re.search(r"CSeq: \d+", request)[0]
            status, rest = "200 OK", REPLIES.get(method, "\r\n")
            if method == "SETUP" and "TCP" not in request:
                status, rest = "461 Unsupported Transport", "\r\n"
            self.request.sendall(f"RTSP/1.0 {status}\r\n{number}\r\n{rest}".encode())
        if method == "PLAY":
            self.relay()

    def relay(self):
        """Some seconds of video, and then the connection drops."""
        with socket.socket(type=socket.SOCK_DGRAM) as packets:
            packets.bind(("127.0.0.1", 0))
            packets.settimeout(0.1)
            port = packets.getsockname()[1]
            video = f"testsrc=s=64x48:r=25:d={self.server.seconds},hue=s=0"
            command = f"ffmpeg -v error -nostdin -re -f lavfi -i {video}"
            command += (
                " -pix_fmt yuv420p -c:v libx264 -tune zerolatency -g 5 -f rtp -rtpflags skip_rtcp"
            )
            url = f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1"
            with subprocess.Popen([*command.split(), url], stdout=subprocess.DEVNULL) as encoder:
                while encoder.poll() is None:
                    with suppress(OSError):
                        packet = packets.recv(2048)
                        self.request.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)


class Receiver(socketserver.StreamRequestHandler):
    """Accepts a published stream, and notes the timestamp of each frame."""

    def handle(self):
        while first := self.rfile.read(1):
            if first == b"$":
                channel, length = struct.unpack(">BH", self.rfile.read(3))
                packet = self.rfile.read(length)
                if channel == 0 and packet[1] & 0x80:  # RTP marks a frame's last packet
                    self.server.timestamps.append(
                        self.unwrapped(int.from_bytes(packet[4:8], "big"))
                    )
                continue
            self.rfile.readline()
            headers = http.client.parse_headers(self.rfile)
            self.rfile.read(int(headers.get("Content-Length", 0)))
            transport = headers.get("Transport", "TCP")
            status = "200 OK" if "TCP" in transport else "461 Unsupported Transport"
            reply = f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{REPLIES['SETUP']}"
            with suppress(ConnectionError):  # ffmpeg does not wait for the answer to TEARDOWN
                self.wfile.write(reply.encode())

    def unwrapped(self, timestamp):
        """From the first, since RTP's clock starts anywhere and may wrap round."""
        self.start = getattr(self, "start", timestamp)
        return (timestamp - self.start) % 2**32


class Refuser(socketserver.BaseRequestHandler):
    def handle(self):
        while request := self.request.recv(4096).decode():
            self.server.requests.append(request)
            number = re.search(r"CSeq: \d+", request)[0]
            self.request.sendall(f"RTSP/1.0 401 Unauthorized\r\n{number}\r\n\r\n".encode())


@contextmanager
def rtsp_server(handler=Receiver):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.host = f"127.0.0.1:{server.server_address[1]}"
        server.url, server.timestamps, server.requests = f"rtsp://{server.host}/ir", [], []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def rtsp_camera(seconds=3):
    with rtsp_server(Handler) as server:
        server.seconds = seconds
        yield f"rtsp://user:secret@{server.host}/ir"
