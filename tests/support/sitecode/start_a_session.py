from subprocess import Popen

child = Popen(["sleep", "60"], start_new_session=True)
print("ready")
child.wait()
