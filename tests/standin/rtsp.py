"""Just enough of an RTSP server, on loopback, to relay ffmpeg's H.264 to a client over TCP."""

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
        """Three seconds of video, and then the connection drops."""
        with socket.socket(type=socket.SOCK_DGRAM) as packets:
            packets.bind(("127.0.0.1", 0))
            packets.settimeout(0.1)
            port = packets.getsockname()[1]
            command = "ffmpeg -v error -nostdin -re -f lavfi -i testsrc=s=64x48:r=25:d=3,hue=s=0"
            command += (
                " -pix_fmt yuv420p -c:v libx264 -tune zerolatency -g 5 -f rtp -rtpflags skip_rtcp"
            )
            url = f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1"
            with subprocess.Popen([*command.split(), url], stdout=subprocess.DEVNULL) as encoder:
                while encoder.poll() is None:
                    with suppress(OSError):
                        packet = packets.recv(2048)
                        self.request.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)


@contextmanager
def rtsp_camera():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"rtsp://user:secret@127.0.0.1:{server.server_address[1]}/ir"
        server.shutdown()
