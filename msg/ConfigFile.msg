# A text file as it was when the recorder started.

string path
string content
