"""The short way: functions that wire the layers below together."""
