from .corresponded import read_corresponded as read_corresponded
from .particles import write_particles as write_particles
from .statismo import read_statismo as read_statismo
from .statismo import write_statismo as write_statismo
