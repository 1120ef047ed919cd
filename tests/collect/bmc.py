"""A stand-in BMC, since no emulator has sessions or paged logs."""

import base64
import json
from datetime import UTC, datetime, timedelta

ROOT = "/redfish/v1"
ENTRIES = f"{ROOT}/Systems/1/LogServices/SEL/Entries"
PASSWORD = "correct horse"


def to(path):
    return {"@odata.id": f"{ROOT}/{path}"}


class Bmc:
    def __init__(self):
        self.behind = timedelta()
        self.has_sessions, self.expands = True, True
        self.entries, self.sessions, self.logins = [], set(), 0
        self.answers = {}  # by path, in place of the usual

    def now(self):
        return (datetime.now(UTC) - self.behind).isoformat(timespec="seconds")

    def log(self, message):
        entry = {"Id": str(len(self.entries)), "EntryType": "Event", "Severity": "Critical"}
        self.entries.append({**entry, "Created": self.now(), "Message": message})

    def __call__(self, request):
        token = request.headers.get("X-Auth-Token")
        if request.command == "POST":
            return self._log_in(json.loads(request.body)) if self.has_sessions else (404, "")
        if request.command == "DELETE":
            self.sessions.discard(token)
            return 200, ""
        basic = "Basic " + base64.b64encode(f"heeler:{PASSWORD}".encode()).decode()
        if not (token in self.sessions if self.has_sessions else request.headers["Authorization"] == basic):
            return 401, ""
        found = self._resource(request.path)
        return self.answers.get(request.path) or ((200, found) if found else (404, ""))

    def _log_in(self, login):
        self.logins += 1
        if login != {"UserName": "heeler", "Password": PASSWORD}:
            return 401, login
        self.sessions.add(token := f"token-{self.logins}")
        return 201, {}, {"X-Auth-Token": token, "Location": f"{ROOT}/SessionService/Sessions/{self.logins}"}

    def _resource(self, path):
        if path.startswith(f"{ENTRIES}/"):
            return self.entries[int(path.rpartition("/")[2])]
        if path.startswith(ENTRIES):
            skip = int(path.partition("=")[2] or 0)
            page = [
                e if self.expands else {"@odata.id": f"{ENTRIES}/{e['Id']}"} for e in self.entries[skip:][:2]
            ]
            return {"Members": page, "Members@odata.nextLink": f"{ENTRIES}?$skip={skip + 2}"}
        return {
            "": {name: to(name) for name in ("Systems", "Managers", "Chassis")},
            **{name: {"Members": [to(f"{name}/1")]} for name in ("Systems", "Managers", "Chassis")},
            "Managers/1": {"DateTime": self.now()},
            "Systems/1": {"LogServices": to("Systems/1/LogServices"), "PCIeDevices": [to("Chassis/1/GPU0")]},
            "Systems/1/LogServices": {"Members": [to("Systems/1/LogServices/SEL")]},
            "Systems/1/LogServices/SEL": {"Id": "SEL", "Entries": {"@odata.id": ENTRIES}},
            "Chassis/1": {
                name: to(f"Chassis/1/{name}") for name in ("Thermal", "Power", "Sensors", "ThermalSubsystem")
            },
            "Chassis/1/ThermalSubsystem": {"LeakDetection": to("Chassis/1/Leaks")},
            "Chassis/1/Leaks": {"LeakDetectors": to("Chassis/1/Leaks/Detectors")},
            "Chassis/1/Leaks/Detectors": {"Members": [to("Chassis/1/Leaks/Detectors/1")]},
            "Chassis/1/Leaks/Detectors/1": {
                "@odata.type": "#LeakDetector.v1_1_0.LeakDetector",
                "Id": "Leak",
                "DetectorState": "Critical",
            },
            "Chassis/1/Thermal": {"@odata.type": "#Thermal.v1_7_0.Thermal", "Id": "Thermal", "Fans": []},
            "Chassis/1/Sensors": {"Members": [to("Chassis/1/Sensors/Inlet")]},
            "Chassis/1/Sensors/Inlet": {"@odata.type": "#Sensor.v1_2_0.Sensor", "Id": "Inlet"},
            "Chassis/1/GPU0": {"@odata.type": "#PCIeDevice.v1_9_0.PCIeDevice", "Id": "GPU0"},
        }.get(path.removeprefix(ROOT).strip("/"))
